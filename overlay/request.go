package overlay

// Request is the latest [Overlay.Edit] that named its cause. It is in the same
// journal frame as its changes, so after a crash it tells whether they were made.
type Request struct {
	ID       string
	Warnings []string
	Turn     int
	Changes  []Change
}

// SetRequest has the transaction remembered, until [Overlay.ForgetRequest].
func (tx *Tx) SetRequest(id string, warnings []string) {
	tx.request = &Request{ID: id, Warnings: warnings, Turn: tx.Turn()}
}

// LastRequest returns the remembered request, or nil. One that was forgotten
// may be back after Open, and its nodes may then be unreadable.
func (o *Overlay) LastRequest() *Request {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.request
}

// ForgetRequest says that the request with this id is on record elsewhere.
func (o *Overlay) ForgetRequest(id string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.request != nil && o.request.ID == id {
		o.request = nil
	}
}
