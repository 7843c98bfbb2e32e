package audit

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
)

func decodeJSON(data []byte, into any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return dec.Decode(into)
}

// markRawBytes prepares a line for encoding/json, which would turn the lone
// surrogates that stand for invalid bytes into U+FFFD. Each such byte, and NUL
// itself, becomes NUL and two hex digits, which unmarkString turns back.
func markRawBytes(line []byte) []byte {
	out := make([]byte, 0, len(line)+len(line)/2)
	for {
		i := bytes.IndexByte(line, '\\')
		if i < 0 || len(line) < i+6 {
			return append(out, line...)
		}
		out, line = append(out, line[:i]...), line[i:]
		switch escape := string(line[:4]); {
		case escape == `\udc` || string(line[:6]) == `\u0000`:
			out, line = append(append(out, `\u0000`...), line[4:6]...), line[6:]
		case len(line) >= 12 && escape >= `\ud8` && escape <= `\udb`: // a whole pair
			out, line = append(out, line[:12]...), line[12:]
		default:
			out, line = append(out, line[:2]...), line[2:]
		}
	}
}

func unmarkString(s string) string {
	var out []byte
	for {
		i := strings.IndexByte(s, 0)
		if i < 0 || len(s) < i+3 {
			return string(out) + s
		}
		b, _ := strconv.ParseUint(s[i+1:i+3], 16, 8)
		out, s = append(append(out, s[:i]...), byte(b)), s[i+3:]
	}
}

func unmarkObject(object map[string]any) map[string]any {
	out := make(map[string]any, len(object))
	for key, value := range object {
		out[unmarkString(key)] = unmarkValue(value)
	}
	return out
}

func unmarkValue(value any) any {
	switch v := value.(type) {
	case string:
		return unmarkString(v)
	case map[string]any:
		return unmarkObject(v)
	case []any:
		for i := range v {
			v[i] = unmarkValue(v[i])
		}
	}
	return value
}
