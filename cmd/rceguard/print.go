package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	xterm "golang.org/x/term"

	"github.com/rceguard/rceguard/internal/pure/term"
)

// printJSON writes v as indented JSON and a newline.
func printJSON(w io.Writer, v any) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(v)
}

// widthOf returns the columns of the terminal that w is, or a usual number.
func widthOf(w io.Writer) int {
	if file, ok := w.(*os.File); ok {
		if width, _, err := xterm.GetSize(int(file.Fd())); err == nil && width >= 40 {
			return width
		}
	}
	return 120
}

// heightOf returns the lines of the terminal that w is. Anything else has no end.
func heightOf(w io.Writer) int {
	if file, ok := w.(*os.File); ok {
		if _, height, err := xterm.GetSize(int(file.Fd())); err == nil && height > 0 {
			return height
		}
	}
	return math.MaxInt
}

// clip cuts text that is safe for a terminal down to width characters.
func clip(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return text
}

func printLines(w io.Writer, lines []string) {
	for _, line := range lines {
		fmt.Fprintln(w, line)
	}
}

// table lines up the columns, and cuts each row down to width.
func table(rows [][]string, width int) (lines []string) {
	const widest = 36
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			widths[i] = max(widths[i], min(len([]rune(term.Escape(cell))), widest))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row[:len(row)-1] {
			fmt.Fprintf(&line, "%-*s  ", widths[i], clip(term.Escape(cell), widest))
		}
		lines = append(lines, clip(line.String()+term.Escape(row[len(row)-1]), width))
	}
	return lines
}

// maxNameLines is how many lines a list of servers may take.
const maxNameLines = 4

// fill puts words after a label, on at most maxLines lines, and counts those that are left.
func fill(label string, words []string, width, maxLines int) []string {
	if len(words) == 0 {
		return nil
	}
	lines := []string{label}
	for i, word := range words {
		word, line := " "+clip(term.Escape(word), 30), &lines[len(lines)-1]
		room := width - len(*line) - len(word)
		switch {
		case len(lines) == maxLines && (room < 0 || i < len(words)-1 && room < len(" and 999 more")):
			*line += fmt.Sprintf(" and %d more", len(words)-i)
			return lines
		case room < 0:
			lines = append(lines, "   "+word)
		default:
			*line += word
		}
	}
	return lines
}
