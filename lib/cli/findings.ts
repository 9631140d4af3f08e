/** Prints the findings of a preview to standard error. */
import { type Finding, NAME_CONFLICT } from "../preview/findings.ts";
import { printError } from "./output.ts";

const LEVEL_ORDER: readonly Finding["level"][] = ["note", "warning", "pending", "missing", "invalid", "failed"];

/**
 * Prints `findings` in ascending order of severity, so that the most severe stay visible. Equal messages about several
 * objects are merged into one line, unless their level is `invalid`.
 */
export function printFindings(findings: readonly Finding[]): void {
  const sorted = findings.toSorted((a, b) => LEVEL_ORDER.indexOf(a.level) - LEVEL_ORDER.indexOf(b.level));
  const groups = Map.groupBy(
    sorted,
    ({ level, message, about, origin }) =>
      JSON.stringify([level, message, level === "invalid" && about, !about && origin]),
  );
  for (const group of groups.values()) {
    const [{ level, origin, about, reason, message }] = group as [Finding];
    const otherCount = new Set(group.map((finding) => finding.about)).size - 1;
    const subject = otherCount > 0 ? `${about} and ${otherCount} more` : about;
    printError(
      [level === "pending" ? "missing" : level, origin, subject, reason === NAME_CONFLICT && reason, message].filter(
        Boolean,
      ).join(": "),
    );
  }
}
