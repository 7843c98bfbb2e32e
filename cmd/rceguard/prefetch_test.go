package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASlowFetchSaysThatItGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		go func() {
			defer w.Close()
			fmt.Fprint(w, "fetching notes\nrunning npm install\n")
			time.Sleep(45 * time.Second)
			fmt.Fprintln(w, "fetched notes")
			time.Sleep(time.Minute)
		}()
		var said []string
		assert.False(t, tellSteps(r, func(line string) { said = append(said, line) }))
		assert.Equal(t, []string{
			"fetching notes", "after 20s, still running npm install", "after 40s, still running npm install", "fetched notes",
		}, said)
	})
}

func TestStepsThatEndDuringAFetch(t *testing.T) {
	assert.True(t, tellSteps(strings.NewReader("fetching notes\nrunning npm install\n"), func(string) {}))
}
