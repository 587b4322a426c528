package engine_test

import (
	"fmt"
	"log"

	"patchfs/engine"
)

func Example() {
	patch, err := engine.Parse(`*** Begin Patch
*** Update File: f
@@ red
-green
+lime
*** End Patch`)
	if err != nil {
		log.Fatal(err)
	}
	var files engine.Files = oneFile("red\ngreen\nblue\n")
	action, err := engine.Verify(patch, files, engine.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(engine.Judge(action, engine.Policy{}).Decision)
	for _, step := range action.Steps {
		fmt.Printf("write %s: %q\n", step.Path, step.Data)
	}
	fmt.Print(action.Summary)
	// Output:
	// approve
	// write f: "red\nlime\nblue\n"
	// Success. Updated the following files:
	// M f
}
