package engine

import (
	"context"
	"fmt"
	"strings"
	"sync"

	sitter "github.com/smacker/go-tree-sitter"
	"github.com/smacker/go-tree-sitter/bash"
)

// callQuery matches a program of one statement with one heredoc. The anchors
// shut out arguments, and the commands and redirections that the grammar hangs
// under heredoc_redirect when they follow the opener.
const callQuery = `
(program .
  (redirected_statement .
    body: [
      (command . name: (command_name (word) @command) .)
      (list .
        (command . name: (command_name (word) @cd) . argument: [(word) (number) (raw_string) (string) (concatenation)] @dir .)
        "&&" .
        (command . name: (command_name (word) @command) .) .)
    ] .
    redirect: (heredoc_redirect . (heredoc_start) @start . (heredoc_body) . (heredoc_end) .) @heredoc .) .)`

// The grammar's scanner keeps heredoc words in a fixed buffer, and no real call comes near these.
const (
	maxOpenerLength    = 2 * maxPathLength
	maxDelimiterLength = 200
)

// compiledQuery is built on first use, so that a program that never needs it starts quickly.
var compiledQuery struct {
	once  sync.Once
	query *sitter.Query
	err   error
}

// heredocCall is a script of the form [cd DIR &&] apply_patch <<WORD.
type heredocCall struct{ dir, body string }

// findHeredoc recognises a call. Tree-sitter takes about 100 ms for each
// megabyte of heredoc, so it sees only the first and last lines of the script.
func findHeredoc(script string, family shell) (call heredocCall, ok bool, err error) {
	opener, body, closer, ok := splitScript(script)
	if !ok {
		return call, false, nil
	}
	source := opener + "\n\x01\n" + closer + "\n"
	parts, err := matchCall(source)
	if err != nil || parts == nil {
		return call, false, err
	}
	dir, changesDir := parts["dir"]
	if call.dir, ok = literalWord(dir, family); changesDir && (!ok || parts["cd"] != "cd" || call.dir == "" || dir[0] == '-') {
		return call, false, nil
	}
	word, ok := literalWord(parts["start"], posixShell)
	stripsTabs := strings.HasPrefix(parts["heredoc"], "<<-")
	if stripsTabs {
		body, closer = stripTabs(body), stripTabs(closer)
	}
	if !ok || closer != word || !isPatchCommand(parts["command"]) || !strings.HasSuffix(opener, parts["start"]) {
		return call, false, nil
	}
	// An earlier closing line would make commands of what follows it.
	for line := range strings.Lines(body) {
		if strings.TrimRight(line, "\r\n") == word {
			return call, false, nil
		}
	}
	call.body = body
	return call, true, nil
}

// splitScript cuts a script after the line that opens a heredoc, and before its last line.
func splitScript(script string) (opener, body, closer string, ok bool) {
	script = strings.TrimSpace(strings.TrimPrefix(script, byteOrderMark))
	arrows := strings.Index(script[:min(len(script), maxOpenerLength)], "<<")
	if arrows < 0 {
		return "", "", "", false
	}
	rest, body, closer := splitEnds(script[arrows:])
	opener = strings.ReplaceAll(strings.TrimSpace(script[:arrows+len(rest)]), "\r\n", "\n")
	ok = arrows+len(rest) < len(script) && len(opener) <= maxOpenerLength && len(closer) <= maxDelimiterLength &&
		len(opener)-strings.LastIndex(opener, "<<") <= maxDelimiterLength && strings.Count(opener, "<<") <= 2
	return opener, body, closer, ok
}

func stripTabs(text string) string {
	var stripped strings.Builder
	stripped.Grow(len(text))
	for line := range strings.Lines(text) {
		stripped.WriteString(strings.TrimLeft(line, "\t"))
	}
	return stripped.String()
}

// matchCall returns the text of each capture of callQuery, or nil if it does not match.
func matchCall(script string) (map[string]string, error) {
	compiled := &compiledQuery
	compiled.once.Do(func() { compiled.query, compiled.err = sitter.NewQuery([]byte(callQuery), bash.GetLanguage()) })
	if compiled.err != nil {
		return nil, fmt.Errorf("compile the Bash query: %w", compiled.err)
	}
	parser := sitter.NewParser()
	defer parser.Close()
	parser.SetLanguage(bash.GetLanguage())
	source := []byte(script)
	syntax, err := parser.ParseCtx(context.Background(), nil, source)
	if err != nil {
		return nil, fmt.Errorf("parse the script: %w", err)
	}
	defer syntax.Close()
	cursor := sitter.NewQueryCursor()
	defer cursor.Close()
	cursor.Exec(compiled.query, syntax.RootNode())
	var parts map[string]string
	if found, ok := cursor.NextMatch(); ok && !syntax.RootNode().HasError() {
		parts = map[string]string{}
		for _, capture := range found.Captures {
			parts[compiled.query.CaptureNameForId(capture.Index)] = capture.Node.Content(source)
		}
	}
	return parts, nil
}

// literalWord removes a word's quotes. It fails if the shell would expand the word.
func literalWord(word string, family shell) (string, bool) {
	var literal strings.Builder
	var quote byte
	for i := 0; i < len(word); i++ {
		switch c := word[i]; {
		case c == '\\' && family == windowsShell:
			literal.WriteByte('/')
		case quote != 0 && c == quote:
			quote = 0
		case quote == '\'':
			literal.WriteByte(c)
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case c == '\\' && i+1 < len(word) && (quote == 0 || strings.IndexByte("$`\"\\\n", word[i+1]) >= 0):
			if i++; word[i] != '\n' {
				literal.WriteByte(word[i])
			}
		case c == '$' || c == '`', quote == 0 && (strings.IndexByte("*?[{;&|<>()", c) >= 0 || c == '~' && i == 0):
			return "", false
		default:
			literal.WriteByte(c)
		}
	}
	return literal.String(), quote == 0
}
