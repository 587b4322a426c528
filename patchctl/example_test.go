package patchctl_test

import (
	"errors"
	"fmt"
	"log"
	"syscall"

	"patchfs/delta"
	"patchfs/patchctl"
)

// A harness applies the model's patch, and tells the model what went wrong.
// It needs a mount, as made by `patchfs mount project mnt`.
func ExampleClient() {
	client, err := patchctl.Find("mnt")
	if err != nil {
		log.Fatal(err)
	}
	if _, err := client.NextTurn("add a greeting"); err != nil {
		log.Fatal(err)
	}
	result, err := client.Apply(patchctl.Request{
		ID:    "call-1",
		Patch: "*** Begin Patch\n*** Add File: hello.txt\n+hello\n*** End Patch\n",
	})
	if _, answered := errors.AsType[*patchctl.Error](err); err != nil && !answered {
		log.Fatal(err)
	}
	fmt.Print(result.Text())
}

func ExampleResult_Err() {
	result := patchctl.Result{Record: delta.Record{
		Seq: 4, Turn: 2, Status: delta.Rejected, Cause: delta.CauseRefused,
		Error: "patch rejected: denied by the owner",
	}}
	fmt.Println(errors.Is(result.Err(), syscall.EPERM))
	fmt.Print(result.Text())
	// Output:
	// true
	// rejected: delta 4, turn 2
	// patch rejected: denied by the owner
}
