# Completion of interlace for bash. Commands and flags are read from the command's own help.

_interlace_choices() {
    local program=${COMP_WORDS[0]/#\~/$HOME} flag=${COMP_WORDS[COMP_CWORD - 1]}
    # Bash splits --op=sum into three words.
    [[ $flag == = ]] && flag=${COMP_WORDS[COMP_CWORD - 2]}
    if ((COMP_CWORD == 1)); then
        "$program" --help | sed -n 's/^usage: interlace \([a-z]*\).*/\1/p'
        echo --help --version
    elif [[ $flag == --op ]]; then
        echo sum prod min max and or xor
    elif [[ $flag == --device ]]; then
        echo auto cuda host sim
    elif [[ $flag == --dtype ]]; then
        echo bool {,u}int{8,16,32,64} float{16,32,64}
    elif [[ $1 == -* ]]; then
        "$program" "${COMP_WORDS[1]}" --help | sed -n 's/^  \(-[-a-z]*\).*/\1/p'
        echo --help
    fi
}

_interlace() {
    local word=${COMP_WORDS[COMP_CWORD]#=} i
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            COMPREPLY=()
            # A path is left to bash itself, which goes on into directories.
            ((i + 1 == COMP_CWORD)) && [[ $word != */* ]] &&
                mapfile -t COMPREPLY < <(compgen -c -- "$word")
            return 0
        fi
    done
    mapfile -t COMPREPLY < <(compgen -W "$(_interlace_choices "$word" 2>/dev/null)" -- "$word")
}

complete -o default -F _interlace interlace
