package audit

import (
	"bytes"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
)

const (
	hashKey       = `,"hash":"`
	hashLength    = 44 // of 32 bytes in base64
	checkpointKey = `{"checkpoint":`
)

var errNotRecord = errors.New("is not a whole record, as `audit export` wrote it")

// AppendLine writes an entry as one flat JSON object: its body, its hash, then its details.
func (e Entry) AppendLine(out []byte) []byte {
	out = append(append(out, bytes.TrimSuffix(e.Body, []byte("}"))...), hashKey...)
	out = append(base64.StdEncoding.AppendEncode(out, e.Hash), '"')
	if len(e.Details) == 0 {
		return append(out, "}\n"...)
	}
	return append(append(append(out, ','), e.Details[1:]...), '\n')
}

// parseLine undoes AppendLine. It cuts bytes and decodes no JSON, so that every byte of the line is
// under a hash. Inside a JSON string the quotes of commitmentKey would be escaped.
func parseLine(line []byte) (entry Entry, err error) {
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte(`{"seq":`)), []byte(","))
	if entry.Seq, err = strconv.ParseInt(string(digits), 10, 64); err != nil {
		return entry, errNotRecord
	}
	end := findBodyEnd(line)
	if end < 0 || !bytes.HasSuffix(line, []byte("}")) {
		return entry, errNotRecord
	}
	entry.Body = slices.Concat(line[:end], []byte("}"))
	rest := line[end+len(hashKey):]
	if entry.Hash, err = base64.StdEncoding.Strict().AppendDecode(nil, rest[:hashLength]); err != nil {
		return entry, errNotRecord
	}
	if details, ok := bytes.CutPrefix(rest[hashLength:], []byte(`",`)); ok {
		entry.Details = append([]byte("{"), details...)
	} else if string(rest[hashLength:]) != `"}` {
		return entry, errNotRecord
	}
	return entry, nil
}

// findBodyEnd finds the commitment that a whole hash follows, or returns -1. A change may have a field of that name too.
func findBodyEnd(line []byte) int {
	for from := 0; ; {
		found := bytes.Index(line[from:], []byte(commitmentKey))
		from += found + len(commitmentKey)
		end := from + hashLength + 1
		if found < 0 || len(line) < end+len(hashKey)+hashLength+2 {
			return -1
		}
		if bytes.HasPrefix(line[end:], []byte(hashKey)) {
			return end
		}
	}
}

type checkpointLine struct {
	Checkpoint string `json:"checkpoint"`
}

// EncodeCheckpointLine is a signed checkpoint as a line of JSON.
func EncodeCheckpointLine(signed string) []byte {
	line, _ := json.Marshal(checkpointLine{signed}) // a note is valid UTF-8
	return append(line, '\n')
}

func parseCheckpointLine(line []byte) (string, error) {
	var parsed checkpointLine
	if json.Unmarshal(line, &parsed, json.RejectUnknownMembers(true)) != nil || parsed.Checkpoint == "" {
		return "", errors.New("the checkpoint is not whole")
	}
	return parsed.Checkpoint, nil
}
