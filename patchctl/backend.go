package patchctl

// Endpoint is the name of a control file that takes requests.
type Endpoint string

// The control files that take requests.
const (
	EndpointApply   Endpoint = "apply"
	EndpointVerify  Endpoint = "verify"
	EndpointExec    Endpoint = "exec"
	EndpointControl Endpoint = "ctl"
)

// Backend is what the filesystem serves. Its methods are called concurrently.
// A syscall.Errno in an error's chain reaches the caller; any other error is EIO.
type Backend interface {
	// Open starts the session of one descriptor.
	Open(Endpoint) Session
	// MayWait reports whether a patch can wait for a hook or for the owner.
	// The answer must not change while the filesystem is mounted.
	MayWait() bool

	// Result is the latest request's outcome, as text.
	Result() ([]byte, error)
	// Diff is the net diff of the current turn.
	Diff() ([]byte, error)
	// Uncommitted is the net diff of everything uncommitted.
	Uncommitted() ([]byte, error)
	// Status has one line per uncommitted path.
	Status() ([]byte, error)

	// Deltas gives the sequence numbers that DeltaJSON and DeltaDiff know.
	Deltas() Span
	DeltaJSON(seq int) ([]byte, error)
	DeltaDiff(seq int) ([]byte, error)
	// Turns gives the numbers that TurnDiff knows.
	Turns() Span
	TurnDiff(turn int) ([]byte, error)

	// EventsSize and ReadEvents give the append-only event log.
	EventsSize() int64
	ReadEvents(p []byte, offset int64) (int, error)
}

// Span is the numbers from First to Last. It is empty if Last is the smaller.
type Span struct{ First, Last int }

// Progress says how far a session is with the request that is being written.
type Progress int

// The states of a session between two writes.
const (
	// Idle means that every request so far has its result.
	Idle Progress = iota
	// Unfinished means that a request has begun and its end mark is still to come.
	Unfinished
	// EndsAtClose means that a request has begun whose language has no end mark.
	EndsAtClose
)

// Session cuts the bytes written to one descriptor into requests and carries
// them out. The filesystem makes one call at a time.
type Session interface {
	// Write takes the next bytes, and carries out each request that they complete.
	Write(caller *Caller, data []byte) error
	Progress() Progress
	// End says that no more of the current request will come. It is carried out
	// if it ends at close, and aborted otherwise.
	End(caller *Caller) error
	// Abort drops the current request because its writer was killed.
	Abort() error
	// TakeResult returns the latest request's result, or nil if it has
	// been taken already.
	TakeResult() []byte
}
