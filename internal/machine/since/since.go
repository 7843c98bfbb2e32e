// Package since reads the ways in which people name an age, or a moment in the past.
package since

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Parse reads an RFC 3339 time, a date or a date and time in now's zone, or an
// age such as 90m or 7d.
func Parse(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if age, ok := Age(text); ok {
		return now.Add(-age), nil
	}
	stamp := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, stamp, now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.80q is not a time such as 2026-03-01T12:00:00Z, a date such as 2026-03-01, or an age such as 90m or 7d", text)
}

// Age reads a length of time above zero, such as 90m, 7d or 2w.
func Age(text string) (age time.Duration, ok bool) {
	age, err := Length(text)
	return age, err == nil && age > 0
}

// Length is [Age] for a setting that may be zero. The empty text is zero too.
func Length(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	for suffix, unit := range map[string]time.Duration{"d": day, "w": 7 * day} {
		if count, ok := strings.CutSuffix(text, suffix); ok {
			if n, err := strconv.ParseUint(count, 10, 64); err == nil && n <= uint64(math.MaxInt64/unit) {
				return time.Duration(n) * unit, nil
			}
		}
	}
	length, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil || length < 0 {
		return 0, fmt.Errorf("%.80q is not a length of time, such as 36h, 3d or 2w", text)
	}
	return length, nil
}
