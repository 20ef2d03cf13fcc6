# Completion for fish. `tally --complete` knows what fits.

function __tally_complete
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex -- '^~/' "$HOME/" $words[1])
    set -l answer ($program --complete $words[2..] "$typed" 2>/dev/null)
    set -l option (string match --regex -- '^--[^=]*=' "$typed")
    set -l value (string replace --regex -- '^--[^=]*=' '' "$typed")

    switch "$answer[1]"
        case words
            string join \n -- "$option"$answer[2..]
        case files
            string join \n -- "$option"(complete --do-complete "__tally_any_file $value") $answer[2..]
        case directories
            string join \n -- "$option"(__fish_complete_directories "$value" '')
        case 'command *'
            set -e words[1..(string split ' ' $answer[1])[2]]
            complete --do-complete (string join ' ' -- (string escape -- $words) "$typed")
    end
end

complete --command tally --no-files --arguments '(__tally_complete)'
