package daemon

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/pprof"

	"gopkg.in/natefinch/lumberjack.v2"

	"patchfs/internal/state"
)

const (
	levelVariable = "PATCHFS_LOG"
	logMegabytes  = 4
)

func logLevel() (slog.Level, error) {
	level := slog.LevelInfo
	if text := os.Getenv(levelVariable); text != "" && level.UnmarshalText([]byte(text)) != nil {
		return level, fmt.Errorf("%s is %q; set it to debug, info, warn or error", levelVariable, text)
	}
	return level, nil
}

// openLog returns the overlay's log, which keeps two files of bounded size and
// opens none until it is written to. Every line also goes to the echoes.
func openLog(entry *state.Entry, echoes ...io.Writer) (*slog.Logger, error) {
	level, err := logLevel()
	if err != nil {
		return nil, err
	}
	file := &lumberjack.Logger{Filename: entry.LogPath(), MaxSize: logMegabytes, MaxBackups: 1}
	return slog.New(slog.NewTextHandler(io.MultiWriter(append(echoes, file)...), &slog.HandlerOptions{Level: level})), nil
}

// profileCPU writes a profile beside the log until stop is called.
func profileCPU(entry *state.Entry) (stop func() error, err error) {
	file, err := os.Create(filepath.Join(entry.Dir, "cpu.pprof"))
	if err != nil {
		return nil, err
	}
	return func() error { pprof.StopCPUProfile(); return file.Close() }, pprof.StartCPUProfile(file)
}
