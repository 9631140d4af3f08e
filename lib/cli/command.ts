/** The definition of a command, and the parsed invocation that it receives. */
import type { Controller, SelectedController } from "../contract/controller.ts";
import type { Options, OptionValues } from "../contract/options.ts";

/** A setting that the user provided in a flag or an environment variable. */
export interface ProvidedSetting {
  /** The flag's name, without the leading dashes. */
  readonly flag: string;
  readonly values: readonly string[];
  /** The name of the environment variable, if the value did not come from the flag. */
  readonly variable?: string | undefined;
}

export interface Invocation<O extends Options> {
  readonly options: OptionValues<O>;
  readonly controllers: readonly SelectedController[];
  /** For each controller that is skipped because a required setting is missing, the reason. */
  readonly skipped: readonly string[];
  readonly operands: readonly string[];
  /** The provided settings of the command and of the selected controllers. Secret options are excluded. */
  readonly providedSettings: readonly ProvidedSetting[];
  readonly registry: readonly Controller[];
}

export interface Command<O extends Options = Options> {
  readonly name: string;
  readonly summary: string;
  /** The positional arguments in commander's notation, such as `<host>`. */
  readonly operands?: string;
  readonly options: O;
  /** The single-letter flags, by option key. */
  readonly shortFlags?: Readonly<Record<string, string>>;
  /** `named` requires `--controllers`, `all` makes it default to `all`, and `none` does not accept it. */
  readonly controllers: "named" | "all" | "none";
  /**
   * Returns how a missing required setting of a controller is handled, which may depend on the command's `options`.
   * `online` states whether the settings that only external requests need are required too. A controller that is named
   * in `--controllers` is never skipped. The default is to reject the command line, with `online` set.
   */
  getMissingSettingPolicy?(
    options: OptionValues<O>,
  ): { readonly action: "reject" | "skip" | "ignore"; readonly online: boolean };
  /** The exit code for a failure, for commands in which 1 has another meaning. @default 1 */
  readonly failureCode?: number;
  /**
   * Runs the command and resolves to its exit code. Import the implementation lazily, so that other commands do not
   * load it.
   */
  run(invocation: Invocation<O>): Promise<number>;
}

export function defineCommand<O extends Options>(command: Command<O>): Command<O> {
  return command;
}
