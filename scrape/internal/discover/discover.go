// Package discover follows targets that come and go: a file in Prometheus's file_sd format, and DNS names.
package discover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/config"

	"tierstat/internal/endpoint"
	"tierstat/internal/text"
)

const (
	fileEvery = 500 * time.Millisecond
	dnsEvery  = 10 * time.Second
)

// Finder turns specs and a file into the current list of single servers.
type Finder struct {
	Specs []endpoint.Spec
	File  string
	HTTP  *config.HTTPClientConfig
	Warn  func(string)
	// Resolver and Refresh default to the system's resolver, asked every 10 s.
	Resolver *net.Resolver
	Refresh  time.Duration

	resolved   map[string][]endpoint.Spec
	listed     []endpoint.Spec
	content    []byte
	complaints map[string]string
	clashes    string
}

// First returns the list for the first time. A file that cannot be read is an error now, and a warning later.
func (f *Finder) First(ctx context.Context) (specs []endpoint.Spec, err error) {
	f.resolved, f.complaints = map[string][]endpoint.Spec{}, map[string]string{}
	if f.File != "" {
		if f.content, err = os.ReadFile(f.File); err == nil {
			f.listed, err = parseFile(f.content)
		}
		if err != nil {
			return nil, fmt.Errorf("targets file %s: %w", f.File, err)
		}
	}
	f.resolve(ctx)
	return f.list(), nil
}

// Follow calls apply with each new list until the context ends.
func (f *Finder) Follow(ctx context.Context, apply func([]endpoint.Spec) error) {
	var fileTicks <-chan time.Time
	if f.File != "" {
		fileTicks = time.Tick(fileEvery)
	}
	dnsTicks := time.Tick(cmp.Or(f.Refresh, dnsEvery))
	var glimpsed []byte
	for applied := f.list(); ; {
		select {
		case <-ctx.Done():
			return
		case <-dnsTicks:
			f.resolve(ctx)
		case <-fileTicks:
			// Half a YAML file can be valid, so a change counts once it has stood still.
			content, err := os.ReadFile(f.File)
			if err == nil && bytes.Equal(content, f.content) {
				continue
			}
			if steady := bytes.Equal(content, glimpsed); err == nil && !steady {
				glimpsed = content
				continue
			}
			f.reread(content, err)
		}
		if list := f.list(); !slices.EqualFunc(list, applied, sameServer) {
			err := apply(list)
			if f.complain(ctx, "the new targets", err); err == nil {
				applied = list
			}
		}
	}
}

func sameServer(a, b endpoint.Spec) bool {
	a.HTTP, b.HTTP = nil, nil
	return a == b
}

func (f *Finder) reread(content []byte, err error) {
	var listed []endpoint.Spec
	if err == nil {
		f.content = content
		listed, err = parseFile(content)
	}
	if f.complain(context.Background(), "the targets file "+f.File, err); err == nil {
		f.listed = listed
	}
}

// complain warns once of each new trouble.
func (f *Finder) complain(ctx context.Context, what string, err error) {
	message := ""
	if err != nil && ctx.Err() == nil {
		message = fmt.Sprintf("cannot use %s (%s); the last good list stands", what, endpoint.Describe(err))
	}
	if message != f.complaints[what] && message != "" {
		f.Warn(message)
	}
	f.complaints[what] = message
}

// list leaves out a server that is found twice, whose tokens would count twice, and warns of another with a name that is taken.
func (f *Finder) list() []endpoint.Spec {
	var all []endpoint.Spec
	for _, spec := range f.Specs {
		if address, _ := endpoint.Parse(spec.URL); address.Lookup != "" {
			all = append(all, f.resolved[spec.URL]...)
		} else {
			all = append(all, spec)
		}
	}
	names, pages := map[string]bool{}, map[string]bool{}
	var clashes []string
	all = slices.DeleteFunc(append(all, f.listed...), func(s endpoint.Spec) bool {
		name, page := s.Label(), s.Page()
		if names[name] && !pages[page] && !slices.Contains(clashes, name) {
			clashes = append(clashes, name)
		}
		twice := names[name] || pages[page]
		names[name], pages[page] = names[name] || !twice, true
		return twice
	})
	if named := text.List(clashes); named != f.clashes {
		if f.clashes = named; clashes != nil {
			f.Warn("several targets are named " + named + ", and only the first is scraped; give each an instance label of its own")
		}
	}
	return all
}

func (f *Finder) resolve(ctx context.Context) {
	for _, spec := range f.Specs {
		address, _ := endpoint.Parse(spec.URL) // checked with the settings
		if address.Lookup == "" {
			continue
		}
		hosts, err := f.lookUp(ctx, address)
		if f.complain(ctx, "the name "+address.Hostname(), err); err != nil {
			continue
		}
		slices.Sort(hosts)
		var found []endpoint.Spec
		for _, host := range hosts {
			found = append(found, f.member(spec, address, host))
		}
		f.resolved[spec.URL] = found
	}
}

func (f *Finder) member(spec endpoint.Spec, address endpoint.Address, host string) endpoint.Spec {
	u := *address.URL
	u.Host = host
	if spec.URL = u.String(); spec.Name != "" {
		spec.Name += "/" + host
	}
	if address.Lookup == "dns" && address.Scheme == "https" { // the certificate bears the name, not the address
		settings := *cmp.Or(spec.HTTP, f.HTTP, &config.DefaultHTTPClientConfig)
		settings.TLSConfig.ServerName = cmp.Or(settings.TLSConfig.ServerName, address.Hostname())
		spec.HTTP = &settings
	}
	return spec
}

func (f *Finder) lookUp(ctx context.Context, address endpoint.Address) (hosts []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if address.Lookup == "dnssrv" {
		_, records, err := f.Resolver.LookupSRV(ctx, "", "", address.Hostname())
		for _, r := range records {
			hosts = append(hosts, net.JoinHostPort(strings.TrimSuffix(r.Target, "."), strconv.Itoa(int(r.Port))))
		}
		return hosts, err
	}
	ips, err := f.Resolver.LookupNetIP(ctx, "ip", address.Hostname())
	if err == nil && len(ips) == 0 {
		err = errors.New("it has no address")
	}
	// A dual-stack server has an address of each family, and must be scraped once.
	hasIPv4 := false
	for _, ip := range ips {
		hasIPv4 = hasIPv4 || ip.Unmap().Is4()
	}
	port := cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])
	for _, ip := range ips {
		if ip.Unmap().Is4() == hasIPv4 {
			hosts = append(hosts, net.JoinHostPort(ip.Unmap().String(), port))
		}
	}
	return hosts, err
}
