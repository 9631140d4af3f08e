import { importSiblingModules } from "../../../tests/support/modules.ts";
import type { Scenario } from "../scenario.ts";

/** Each module in this directory exports one `scenario`. */
export const scenarios: Scenario[] = (await importSiblingModules(import.meta.url)).map(({ scenario }) => scenario);
