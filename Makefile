PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)

# Without a tag, the last commit's date and hash: packages need a version that starts with a digit.
VERSION ?= $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || \
	git log -1 --format=0.0.%cd+%h --date=format:%Y%m%d 2>/dev/null || echo 0.0.0))
VERSION := $(VERSION)
ARCH := $(shell go env GOARCH)

# Tools are pinned here and built apart from go.mod.
GOLANGCI_LINT_VERSION := v2.15.0
NFPM_VERSION := v2.48.0
GOLANGCI_LINT ?= bin/tools/$(GOLANGCI_LINT_VERSION)/golangci-lint
NFPM ?= bin/tools/$(NFPM_VERSION)/nfpm

NEED := sh internal/scripts/need.sh
COMPILER := gcc libc6-dev
RUNTIME := fuse3 bubblewrap
GO_TEST := CGO_ENABLED=1 go test -timeout 20m
RELEASE := patchfs-$(VERSION)-linux-$(ARCH)

.PHONY: build test lint bench demo install uninstall dist clean

# Static, so that apply_patch starts without the dynamic loader.
build:
	@$(NEED) $(COMPILER)
	CGO_ENABLED=1 go build -tags netgo,osusergo -o bin/patchfs \
		-ldflags '-s -w -X main.version=$(VERSION) -linkmode external -extldflags -static' ./cmd/patchfs
	ln -sf patchfs bin/apply_patch
	ln -sf patchfs bin/applypatch

# Root hides permission and mount faults, so root runs everything as nobody and
# then the stories once more as itself. The tests under tests/ switch user themselves.
test:
	@$(NEED) $(COMPILER) $(RUNTIME) git tmux sqlite3 inotify-tools attr ripgrep
ifeq ($(shell id -u),0)
	$(GO_TEST) -race -exec "sh '$(CURDIR)/tests/harness/as-user.sh' nobody" $$(go list ./... | grep -vx patchfs/tests)
	$(GO_TEST) -race ./tests
	PATCHFS_TEST_USER=root $(GO_TEST) -run 'Script|Root|Sandbox' ./tests
else
	$(GO_TEST) -race ./...
endif

lint: $(GOLANGCI_LINT)
	@$(NEED) $(COMPILER)
	$(GOLANGCI_LINT) run ./...
	go vet ./...

bench: build
	@$(NEED) $(RUNTIME) fuse-overlayfs git ripgrep npm time
	go run ./tests/bench -patchfs '$(CURDIR)/bin/patchfs' $(BENCHFLAGS)

demo: build
	@$(NEED) $(RUNTIME) git
	@PATH='$(CURDIR)/bin':"$$PATH" bash internal/scripts/demo.sh

# With DESTDIR the files are for another machine, which has its own packages.
install: build
	$(if $(DESTDIR),,@$(NEED) $(RUNTIME))
	sh internal/scripts/install.sh '$(DESTDIR)$(PREFIX)'
	@[ -n '$(DESTDIR)' ] || [ "$$(command -v patchfs)" -ef '$(PREFIX)/bin/patchfs' ] || \
		echo 'Your PATH does not lead to it yet: export PATH="$(abspath $(PREFIX))/bin:$$PATH"'

uninstall:
	sh internal/scripts/install.sh --remove '$(DESTDIR)$(PREFIX)'

dist: build $(NFPM)
	rm -rf dist
	sh internal/scripts/install.sh dist/$(RELEASE)
	tar -C dist --owner=0 --group=0 -czf dist/$(RELEASE).tar.gz $(RELEASE)
	mv dist/$(RELEASE) dist/tree
	VERSION=$(VERSION) ARCH=$(ARCH) $(NFPM) package --config internal/packaging/nfpm.yaml --packager deb --target dist
	rm -r dist/tree

clean:
	rm -rf bin dist

bin/tools/%/golangci-lint:
	GOBIN='$(CURDIR)/$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*

bin/tools/%/nfpm:
	GOBIN='$(CURDIR)/$(@D)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$*
