package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"tierstat/internal/endpoint"
	"tierstat/internal/text"
)

const (
	requestTimeout = 3 * time.Minute
	maxResponse    = 16 << 20
	// assumedContext serves a server that does not tell its context length.
	assumedContext = 2048
	leastContext   = 64
	// Tokens are drawn from ids that every vocabulary has, past the usual special ones.
	firstToken, tokenRange = 300, 3000
	// tokensPerWord is the most that a tokenizer makes of a word such as " w1234".
	tokensPerWord = 6
)

// client speaks the OpenAI-compatible API.
type client struct {
	http    *http.Client
	address endpoint.Address
	base    string
	model   string
	context int
	// words is set for a server that takes no token ids.
	words bool
}

// refusal is an HTTP status other than success.
type refusal struct {
	path   string
	status int
	// complaint is the server's own reason for refusing a request as invalid.
	complaint string
}

func (r refusal) invalid() bool {
	return r.status == http.StatusBadRequest || r.status == http.StatusUnprocessableEntity
}

func (r refusal) Error() string {
	if r.status == http.StatusUnauthorized || r.status == http.StatusForbidden {
		return fmt.Sprintf("%s: HTTP %d; set the API key in TIERSTAT_API_KEY", r.path, r.status)
	}
	return r.path + ": " + endpoint.Status(r.status) + r.complaint
}

func call[Reply any](ctx context.Context, c *client, path string, body []byte) (reply Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, c.address.At(c.base+path).String(), bytes.NewReader(body))
	if err != nil {
		return reply, errors.New(endpoint.Describe(err))
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return reply, fmt.Errorf("%s: %s", path, endpoint.Describe(err))
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		refused := refusal{path: path, status: response.StatusCode}
		if refused.invalid() {
			body, _ := io.ReadAll(io.LimitReader(response.Body, maxResponse)) // the status is reason enough
			refused.complaint = endpoint.Complaint(c.address.Scrub(body, response.Request.Header))
		}
		return reply, refused
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxResponse)).Decode(&reply); err != nil {
		return reply, fmt.Errorf("%s: the answer is not that of an OpenAI-compatible server: %w", path, err)
	}
	return reply, nil
}

type modelCard struct {
	ID      string `json:"id"`
	Context int    `json:"max_model_len"`
}

func (c *client) findModel(ctx context.Context, wanted string) error {
	list, err := call[struct{ Data []modelCard }](ctx, c, "/v1/models", nil)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(list.Data, func(m modelCard) bool { return wanted == "" || m.ID == wanted })
	if i < 0 {
		var names []string
		for _, m := range list.Data {
			names = append(names, m.ID)
		}
		return fmt.Errorf("the server has no model %q; it lists: %s", wanted, text.List(names))
	}
	if c.model, c.context = list.Data[i].ID, list.Data[i].Context; c.context <= 0 {
		c.context = assumedContext
	}
	if c.context < leastContext {
		return fmt.Errorf("the model's context is %s, and the probe needs %d", text.Plural(c.context, "token"), leastContext)
	}
	return nil
}

// prompt is token ids.
type prompt []int

// fresh is a prompt that no cache has seen.
func fresh(tokens int) prompt {
	p := make(prompt, tokens)
	for i := range p {
		p[i] = firstToken + rand.IntN(tokenRange)
	}
	return p
}

type usage struct {
	Prompt  float64 `json:"prompt_tokens"`
	Details *struct {
		Cached *float64 `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

func (c *client) complete(ctx context.Context, p prompt, output int) (usage, error) {
	content, err := json.Marshal(p)
	if c.words {
		var words []string
		for _, id := range p[:max(1, len(p)/tokensPerWord)] {
			words = append(words, "w"+strconv.Itoa(id))
		}
		content, err = json.Marshal(strings.Join(words, " "))
	}
	if err != nil {
		return usage{}, err
	}
	body, err := json.Marshal(struct {
		Model     string          `json:"model"`
		Prompt    json.RawMessage `json:"prompt"`
		MaxTokens int             `json:"max_tokens"`
		IgnoreEOS bool            `json:"ignore_eos"`
	}{c.model, content, output, true})
	if err != nil {
		return usage{}, err
	}
	reply, err := call[struct{ Usage usage }](ctx, c, "/v1/completions", body)
	if err == nil && reply.Usage.Prompt == 0 {
		err = errors.New("/v1/completions: the answer has no usage, so there is nothing to hold the counters against")
	}
	return reply.Usage, err
}
