#!/bin/sh
# Usage, in the checkout after `make build`: install.sh [--remove] PREFIX
set -eu
umask 022

bash=share/bash-completion/completions/patchfs
zsh=share/zsh/site-functions/_patchfs
fish=share/fish/vendor_completions.d/patchfs.fish
man=share/man/man1/patchfs.1
docs=share/doc/patchfs

links='bin/apply_patch bin/applypatch'

# Codex has commands of these names too.
is_foreign() { { [ -e "$1" ] || [ -L "$1" ]; } && [ "$(readlink "$1")" != patchfs ]; }

if [ "$1" = --remove ]; then
	cd "$2"
	for link in $links; do
		is_foreign "$link" || rm -f "$link"
	done
	rm -rf bin/patchfs $bash $zsh $fish $man $docs
	exit
fi
prefix=$1

# generate FILE ARG... stores what `patchfs ARG...` prints.
generate() {
	file=$prefix/$1
	shift
	mkdir -p "$(dirname "$file")"
	bin/patchfs "$@" >"$file"
}

install -D -m 755 bin/patchfs "$prefix/bin/patchfs"
for link in $links; do
	if is_foreign "$prefix/$link"; then
		echo "Left $prefix/$link alone: it is not patchfs's. The sandbox has its own." >&2
	else
		ln -sf patchfs "$prefix/$link"
	fi
done
generate $bash completion bash
generate $zsh completion zsh
generate $fish completion fish
generate $man man
install -D -m 644 -t "$prefix/$docs" README.md
install -D -m 644 -t "$prefix/$docs/docs" docs/*.md
echo "Installed $prefix/bin/patchfs"
