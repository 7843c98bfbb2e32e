package since

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/rceguard/rceguard/internal/test/testenv/seeded"
)

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 2*3600))

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"90m":                       "2026-03-10T08:30:00Z",
		" 7d\n":                     "2026-03-03T10:00:00Z",
		"2026-03-01":                "2026-02-28T22:00:00Z",
		"2026-03-01 09:30":          "2026-03-01T07:30:00Z",
		"2026-03-01t09:30:00.5z":    "2026-03-01T09:30:00.5Z",
		"2026-03-01T09:30:00-05:00": "2026-03-01T14:30:00Z",
		"2026-03-01T09:30:00+0100":  "2026-03-01T08:30:00Z",
	} {
		got, err := Parse(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, got.UTC().Format(time.RFC3339Nano), text)
	}
	for _, text := range []string{"", "7", "-1h", "-1d", "01/02/2026", "2026-02-30", "yesterday", "9999999d"} {
		_, err := Parse(text, now)
		assert.ErrorContains(t, err, "is not a time", text)
	}
}

func TestAnyZoneNamesTheSameInstant(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone := time.FixedZone("", 60*rapid.IntRange(-12*60, 14*60).Draw(t, "offset"))
		want := time.Unix(0, rapid.Int64().Draw(t, "time")).In(zone)
		got, err := Parse(want.Format(time.RFC3339Nano), now)
		require.NoError(t, err)
		require.True(t, got.Equal(want))
	})
}

func FuzzParse(f *testing.F) {
	f.Add("2026-03-01 09:30")
	f.Add("65535d")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := Parse(text, now); err == nil && len(text) < len(time.DateOnly) {
			require.False(t, got.After(now), "an age lies in the past")
		}
	})
}

func TestLength(t *testing.T) {
	for text, want := range map[string]time.Duration{"": 0, "0": 0, "36h": 36 * time.Hour, "3d": 72 * time.Hour, "2w": 336 * time.Hour} {
		age, err := Length(text)
		require.NoError(t, err)
		assert.Equal(t, want, age)
	}
	for _, text := range []string{"3", "-1h", "-3d", "d", "99999999w"} {
		_, err := Length(text)
		assert.ErrorContains(t, err, "such as 36h", text)
	}
}
