VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
LINTER    := .tools/golangci-lint-v2.15.0
BUILD     := go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

export CGO_ENABLED := 0

.PHONY: build test lint fuzz bench screenshot dist clean

build:
	$(BUILD) -o tierstat ./cmd/tierstat

test:
	go test ./...

lint: $(LINTER)
	go vet ./...
	$(LINTER) run ./...

$(LINTER):
	GOBIN=$(CURDIR)/.tools go install github.com/golangci/golangci-lint/v2/cmd/$(subst lint-v,lint@v,$(@F))
	mv .tools/golangci-lint $@

fuzz:
	go test ./scrape/internal/expo -run '^$$' -fuzz FuzzDecoder -fuzztime 1m
	go test ./scrape -run '^$$' -fuzz FuzzFiles -fuzztime 1m

# PARTS narrows it: record, steady, dashboard, day, week, month, log.
bench: build
	go run ./internal/bench ./tierstat $(PARTS)

screenshot:
	go test ./cmd/tierstat -run '^TestDemo$$' -count 1 -update

dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=tierstat-$(VERSION)-$${platform%/*}-$${platform#*/}; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(BUILD) -o dist/$$name/tierstat ./cmd/tierstat; \
		test $$(wc -c <dist/$$name/tierstat) -lt 35000000; \
		cp -R README.md docs dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz >SHA256SUMS

clean:
	rm -rf tierstat dist .tools
