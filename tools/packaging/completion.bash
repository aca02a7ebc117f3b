# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# The command knows what may follow; where it offers nothing, bash offers files. For zsh, source
# this after `autoload bashcompinit && bashcompinit`.

_gpurt() {
  local candidate
  COMPREPLY=()
  while read -r candidate; do
    COMPREPLY+=("$candidate")
  done < <("${COMP_WORDS[0]}" complete -- "${COMP_WORDS[@]:1:$COMP_CWORD}" 2>/dev/null)
}

complete -o default -F _gpurt gpurt
