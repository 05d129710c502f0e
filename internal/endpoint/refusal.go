package endpoint

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"tierstat/internal/text"
)

// Scrub blanks the secrets in an error body that echoes the request: its headers, and the values in the address's query.
func (a Address) Scrub(body []byte, sent http.Header) []byte {
	var secrets []string
	for name, values := range sent {
		for _, value := range values {
			if name != "Content-Type" && name != "User-Agent" {
				secrets = append(secrets, value[strings.LastIndexByte(value, ' ')+1:])
			}
		}
	}
	for pair := range strings.SplitSeq(a.RawQuery, "&") {
		written := pair[strings.IndexByte(pair, '=')+1:]
		meant, _ := url.QueryUnescape(written) // empty if it is malformed
		secrets = append(secrets, written, meant, url.QueryEscape(meant))
	}
	for _, secret := range secrets {
		if len(secret) > 3 {
			body = bytes.ReplaceAll(body, []byte(secret), []byte("<secret>"))
		}
	}
	return body
}

// Complaint is the message in a scrubbed JSON error body, after a colon, or empty.
// Prometheus puts it under "error"; OpenAI-compatible servers under "message", there or at the top.
func Complaint(body []byte) string {
	var reply struct {
		Message string
		Error   json.RawMessage
	}
	var plain string
	var nested struct{ Message string }
	_ = json.Unmarshal(body, &reply) // a body of another shape has no message
	_, _ = json.Unmarshal(reply.Error, &plain), json.Unmarshal(reply.Error, &nested)
	if message := cmp.Or(plain, nested.Message, reply.Message); message != "" {
		return ": " + text.Excerpt(message)
	}
	return ""
}
