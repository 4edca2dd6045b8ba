#compdef interlace
# Completion of interlace for zsh. Commands and flags are read from the command's own help.

local program=${~words[1]} dashes=${words[(i)--]}

if ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
elif ((CURRENT == 2)); then
    compadd -- $($program --help | sed -n 's/^usage: interlace \([a-z]*\).*/\1/p') --help --version
else
    local flag=$words[CURRENT-1]
    compset -P 1 '--*=' && flag=${IPREFIX%=}
    case $flag/$PREFIX in
    --op/*) compadd sum prod min max and or xor ;;
    --device/*) compadd auto cuda host sim ;;
    --dtype/*) compadd bool {,u}int{8,16,32,64} float{16,32,64} ;;
    */-*) compadd -- $($program $words[2] --help 2>/dev/null | sed -n 's/^  \(-[-a-z]*\).*/\1/p') --help ;;
    *) _files ;;
    esac
fi
