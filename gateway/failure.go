package gateway

import (
	"slices"
	"strings"

	"github.com/rceguard/rceguard/gateway/internal/rawjson"
	"github.com/rceguard/rceguard/internal/machine/inner"
)

const (
	maxFailureText = 16 << 10
	// A result that is not marked is taken for an error only if it is this short,
	// and says so this early.
	maxUnmarked, unmarkedLead = 2048, 80
)

// annotate returns a reply with the host's note on it, or nil if there is none.
// cleaned, if it is not nil, stands for body. What the server said stays as it is.
func (g *Gateway) annotate(req request, body rawjson.Value, cleaned []byte) []byte {
	if g.hooks.OnFailure == nil || g.config.Monitor {
		return nil
	}
	f, failed := failureIn(body)
	if !failed {
		return nil
	}
	f.Sent = req.sent
	explain := g.hooks.OnFailure
	if req.routed {
		explain = routedNote
	}
	note := explain(f)
	if note == "" {
		return nil
	}
	if cleaned != nil {
		body, _ = rawjson.Parse(cleaned) // checkOutput has parsed it
	}
	// The note may quote a name that the server chose.
	note = g.screen().Line([]byte(note))
	if message := body.Get("error").Get("message"); message.IsSet() {
		return body.With(rawjson.Edit{Old: message, New: rawjson.Quote(message.Text() + "\n\n" + note)})
	}
	content := body.Get("result").Get("content")
	if content.Kind() != rawjson.Array {
		return nil
	}
	var blocks [][]byte
	for block := range content.Items() {
		blocks = append(blocks, block.Raw())
	}
	return body.With(rawjson.Edit{Old: content, New: rawjson.List(append(blocks, textBlock(note)))})
}

func failureIn(body rawjson.Value) (f inner.Failure, failed bool) {
	said := body.Get("error")
	if !said.IsSet() {
		result := body.Get("result")
		said, f.Unmarked = result.Get("content"), string(result.Get("isError").Raw()) != "true"
	} else if string(said.Get("code").Raw()) == "-32601" { // no such method
		return f, false
	}
	if f.Unmarked && len(said.Raw()) > maxUnmarked {
		return f, false
	}
	var text strings.Builder
	add := func(v rawjson.Value) {
		if room := maxFailureText - text.Len(); room > 0 {
			piece := v.Text()
			text.WriteString(piece[:min(len(piece), room)] + "\n")
		}
	}
	if said.Kind() == rawjson.Array {
		for block := range said.Items() {
			add(block.Get("text"))
		}
	} else {
		for v := range said.Strings() {
			add(v)
		}
	}
	f.Text = text.String()
	lead := strings.ToLower(f.Text[:min(len(f.Text), unmarkedLead)])
	return f, !f.Unmarked || slices.ContainsFunc([]string{"error", "fail", "unable", "could not", "cannot"}, func(word string) bool {
		return strings.Contains(lead, word)
	})
}
