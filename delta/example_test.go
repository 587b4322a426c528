package delta_test

import (
	"fmt"
	"os"

	"patchfs/delta"
)

func ExampleWrite() {
	file := delta.File{
		OldPath: "greeting.txt", Old: delta.InMemory(delta.Regular, []byte("hello\nworld\n")),
		NewPath: "greeting.txt", New: delta.InMemory(delta.Regular, []byte("hello\nthere")),
	}
	if _, err := delta.Write(os.Stdout, []delta.File{file}, delta.Options{}); err != nil {
		fmt.Println(err)
	}
	// Output:
	// diff --git a/greeting.txt b/greeting.txt
	// index 94954abda49de8615a048f8d2e64b5de848e27a1..4e69a760bf408b793ed286236f169b3958b2a53c 100644
	// --- a/greeting.txt
	// +++ b/greeting.txt
	// @@ -1,2 +1,2 @@
	//  hello
	// -world
	// +there
	// \ No newline at end of file
}

func ExampleMerge() {
	base, ours, theirs := "a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n"
	merged, conflicts := delta.Merge([]byte(base), []byte(ours), []byte(theirs), delta.Labels{Ours: "agent", Theirs: "owner"})
	fmt.Printf("%q, %d conflicts\n", merged, conflicts)
	// Output: "A\nb\nC\n", 0 conflicts
}
