# Completion of the singa command in bash. The command itself says what may come next.
# shellcheck shell=bash

_singa() {
  # COMP_WORDS would cut "cuda:0" at its colon. Bash replaces only the part after that, which is $2.
  local line=${COMP_LINE:0:COMP_POINT} words choice
  read -ra words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=('')
  local kept=${words[-1]%"$2"}
  COMPREPLY=()
  [[ ${3:-} != *[\<\>] ]] || return 0 # A redirection takes a file.
  while IFS=$'\t' read -r choice _; do
    COMPREPLY+=("${choice#"$kept"}")
  done < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
}

complete -o default -F _singa singa
