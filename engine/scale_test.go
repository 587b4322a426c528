package engine_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"patchfs/engine"
	"patchfs/tests/harness"
)

type workload struct{ name, file, patch string }

// spreadEdits is 100 chunks on 100,000 lines, with this in place of each line's indentation.
func spreadEdits(name, indent string) workload {
	var file, chunks strings.Builder
	for i := range 100_000 {
		line := fmt.Sprintf("value%d := compute(%d, input)\n", i, i)
		file.WriteString("\t" + line)
		switch at := i % 1000; {
		case at == 500:
			chunks.WriteString("@@\n " + indent + line)
		case at == 503:
			chunks.WriteString("-" + indent + line + "+\tchanged()\n")
		case at > 500 && at < 507:
			chunks.WriteString(" " + indent + line)
		}
	}
	return workload{name, file.String(), update(chunks.String())}
}

// workloads after the first two would each take minutes if a chunk searched the rest of the file.
func workloads() []workload {
	const line = "the same line, over and over again\n"
	repeat := strings.Repeat
	return []workload{
		spreadEdits("exact", "\t"),
		spreadEdits("loose", "    "),
		{"one long chunk", repeat(line, 200_000) + "end\n", update(repeat(" "+line, 100_000) + "-end\n")},
		{"many loose chunks", repeat("  "+line, 200_000), update(repeat("@@\n"+repeat("-"+line, 10), 20_000))},
		{"many retried chunks", repeat(line+"x\n\n", 100_000), update(repeat("@@\n-"+line+"\n", 20_000))},
		{"large add", "", codex("*** Add File: n\n" + repeat("+"+line, 200_000))},
		{"short lines", repeat("\n", 2_000_000) + "a\n", update(editA)},
	}
}

func TestMemoryFollowsInput(t *testing.T) {
	for _, w := range workloads() {
		file := oneFile(w.file)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := file.verify(w.patch, engine.Options{})
		runtime.ReadMemStats(&after)
		harness.Check(t, err)
		// The input itself is the fourth part.
		used, input := after.TotalAlloc-before.TotalAlloc, uint64(len(w.file)+len(w.patch))
		if count := after.Mallocs - before.Mallocs; used > 3*input || count > 1000 {
			t.Errorf("%s: %d bytes in %d allocations for %d bytes of input", w.name, used, count, input)
		}
	}
}

func BenchmarkVerify(b *testing.B) {
	for _, w := range append(workloads(), workload{"one line", "a\n", update(editA)}) {
		b.Run(w.name, func(b *testing.B) {
			file := oneFile(w.file)
			b.ReportAllocs()
			for b.Loop() {
				_, err := file.verify(w.patch, engine.Options{})
				harness.Check(b, err)
			}
		})
	}
}

func BenchmarkRecognizeLargeHeredoc(b *testing.B) {
	script := "apply_patch <<'EOF'\n" + codex("*** Add File: n\n"+strings.Repeat("+one line of a large new file\n", 100_000)) + "EOF\n"
	for b.Loop() {
		_, err := engine.RecognizeScript(script)
		harness.Check(b, err)
	}
}
