package daemon

import (
	"context"
	"fmt"

	"patchfs/delta"
	"patchfs/internal/request"
)

// Approvals lists the patches that wait for the owner.
type Approvals struct{}

func (Approvals) run(_ context.Context, c *call) ([]request.Approval, error) { //nolint:unparam // Op fixes the signature
	if c.daemon == nil {
		return nil, nil
	}
	return c.daemon.requests.Approvals(), nil
}

// Approve lets a waiting patch through, and gives its delta.
type Approve struct{ ID string }

func (op Approve) run(_ context.Context, c *call) (delta.Record, error) {
	if c.daemon == nil {
		return delta.Record{}, c.nothingWaits()
	}
	return c.daemon.requests.Approve(op.ID)
}

// Deny refuses a waiting patch, and passes the reason to its writer.
type Deny struct{ ID, Reason string }

func (op Deny) run(_ context.Context, c *call) (struct{}, error) { //nolint:unparam // Op fixes the signature
	if c.daemon == nil {
		return struct{}{}, c.nothingWaits()
	}
	return struct{}{}, c.daemon.requests.Deny(op.ID, op.Reason)
}

func (c *call) nothingWaits() error {
	return fmt.Errorf("no patch is waiting: the overlay %s is not mounted", c.entry.Name)
}
