# shellcheck shell=bash
# Takes the commands and options from --help, so that it never falls behind the program.
_cgwarden() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices
  if ((COMP_CWORD == 1)); then
    choices=$("$1" --help | sed -n '/^Subcommands:/,$ s/^  \([a-z]\+\) .*/\1/p')
  elif [[ $previous == --class ]]; then
    choices="guaranteed opportunistic"
  elif [[ $word == -* ]]; then
    choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE '^  (-.,)?--[a-z-]+' | grep -o -- '--.*')
  else
    return
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _cgwarden cgwarden
