/** `portico completion SHELL`: generates a completion script for commands, flags and choices from their definitions. */
import type { Controller } from "../contract/controller.ts";
import { getOwn } from "../util/json.ts";
import { quote } from "../util/strings.ts";
import { UsageError } from "../util/usage_error.ts";
import { type Command, defineCommand } from "./command.ts";
import { print } from "./output.ts";
import { groupControllers } from "./selection.ts";
import { getChoices, getFlagName } from "./values.ts";

interface CommandCompletion {
  readonly command: string;
  /** The candidates, such as `--output=json`, or `--namespace=` for a flag that takes any value. */
  readonly words: readonly string[];
}

function listCompletions(command: Command, registry: readonly Controller[]): string[] {
  const groups = command.controllers === "none" ? [] : groupControllers(registry);
  const options = [command.options, ...groups.map(({ declaredOptions }) => declaredOptions)].flatMap((declared) =>
    Object.entries(declared)
  );
  const flags = options.filter(([, { secret }]) => !secret).flatMap(([key, option]) => {
    const flag = `--${getFlagName(key, option)}`;
    return option.isSwitch ? [flag] : getChoices(option)?.map((choice) => `${flag}=${choice}`) ?? [`${flag}=`];
  });
  const controllers = groups.length > 0 ? [...groups.map(({ name }) => name), "all"] : [];
  return [...new Set([...controllers.map((name) => `--controllers=${name}`), ...flags])];
}

/**
 * Returns the Bash script. Bash splits words at `=`, so the script removes the flag's name from each candidate value.
 */
function formatBashScript(completions: readonly CommandCompletion[]): string {
  return `_portico() {
  local line=\${COMP_LINE:0:COMP_POINT} words
  local word=\${line##* }
  case $COMP_CWORD:\${COMP_WORDS[1]} in
    1:*) words="${completions.map(({ command }) => command).join(" ")}" ;;
${completions.map(({ command, words }) => `    *:${command}) words="${words.join(" ")}" ;;`).join("\n")}
  esac
  [[ $COMP_CWORD == 1 || $word == -* ]] || return 0
  COMPREPLY=($(compgen -W "$words" -- "$word"))
  [[ $word == *=* && -z $ZSH_VERSION ]] && COMPREPLY=("\${COMPREPLY[@]#*=}")
  [[ \${COMPREPLY[*]} == *= ]] && compopt -o nospace 2>/dev/null
  return 0
}
complete -o default -F _portico portico
`;
}

function formatFishScript(completions: readonly CommandCompletion[]): string {
  const getCommands = `complete -c portico -f -n __fish_use_subcommand -a '${
    completions.map(({ command }) => command).join(" ")
  }'\n`;
  return getCommands +
    completions.map(({ command, words }) =>
      `complete -c portico -n '__fish_seen_subcommand_from ${command}; and string match -q -- "-*" (commandline -t)' -a '${
        words.join(" ")
      }'\n`
    ).join("");
}

const SCRIPTS: Readonly<Record<string, (completions: readonly CommandCompletion[]) => string>> = {
  bash: formatBashScript,
  zsh: (completions) => `autoload -U +X bashcompinit && bashcompinit\n${formatBashScript(completions)}`,
  fish: formatFishScript,
};

export function createCompletionCommand(getCommands: () => readonly Command[]): Command {
  return defineCommand({
    name: "completion",
    summary: "Print a script that completes commands and flags in bash, zsh or fish",
    operands: "<shell>",
    options: {},
    controllers: "none",
    run({ operands: [shell = ""], registry }) {
      const script = getOwn(SCRIPTS, shell.trim().toLowerCase());
      if (!script) throw new UsageError(`Cannot complete for ${quote(shell)}: choose bash, zsh or fish`);
      print(
        script(getCommands().map((command) => ({ command: command.name, words: listCompletions(command, registry) }))),
      );
      return Promise.resolve(0);
    },
  });
}
