package policy

import (
	"fmt"
	"strconv"
	"strings"
)

// A FieldError is one fault in a profile.
type FieldError struct {
	// File and Line say where the fault is, if that is known.
	File string
	Line int
	// Field is the place in the profile's JSON, such as "fsWritable[2]". It is
	// empty for a fault of the whole profile.
	Field string
	// Err says what is wrong. It never quotes the value of a variable.
	Err error
}

// Error returns "FILE: line N: FIELD: FAULT", without the parts that are not known.
func (e *FieldError) Error() string {
	var where string
	switch {
	case e.File != "" && e.Line > 0:
		where = fmt.Sprintf("%s: line %d: ", e.File, e.Line)
	case e.File != "":
		where = e.File + ": "
	case e.Line > 0:
		where = fmt.Sprintf("line %d: ", e.Line)
	}
	if e.Field != "" {
		where += e.Field + ": "
	}
	return where + e.Err.Error()
}

// Unwrap returns e.Err.
func (e *FieldError) Unwrap() error { return e.Err }

// Errors is every fault found in a profile.
type Errors []*FieldError

// maxPrinted keeps the message for a hopeless file readable.
const maxPrinted = 50

// Error gives one fault a line, up to 50.
func (e Errors) Error() string {
	var lines []string
	for _, err := range e[:min(len(e), maxPrinted)] {
		lines = append(lines, err.Error())
	}
	if len(e) > maxPrinted {
		lines = append(lines, fmt.Sprintf("and %d more", len(e)-maxPrinted))
	}
	return strings.Join(lines, "\n")
}

// Unwrap lets [errors.As] find each [FieldError].
func (e Errors) Unwrap() []error {
	errs := make([]error, len(e))
	for i, err := range e {
		errs[i] = err
	}
	return errs
}

// item names an element of the list field.
func item(field string, i int) string { return field + "[" + strconv.Itoa(i) + "]" }

// member names a key of the object field. An unusual key is quoted, so that it
// cannot pass for another field or steer a terminal.
func member(field, key string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-$"
	if key == "" || len(key) > 200 || strings.Trim(key, plain) != "" {
		key = fmt.Sprintf("%.200q", key)
	}
	if field == "" {
		return key
	}
	return field + "." + key
}
