// What the daemon did with an answer, as a tone and a sentence. "Labelled" means that the label is on disk.

const WHY_UNUSED = {
  trial: "its signal is gone, or overlaps a window that has a label",
  selection: "it has no usable trial",
};

export function describeEffect(effect, { kind, id }, label) {
  return {
    learned: ["good", `Labelled ${id}: ${label}`],
    held: ["warn", `Labelled ${id}: ${label}. It teaches nothing while the mode is frozen or its selection is open, and is learned afterwards.`],
    practice: ["warn", `Labelled ${id}: ${label}. It teaches nothing, because practice is never learned.`],
    repeated: ["warn", `${kind} ${id} had the label ${label} already, so this teaches nothing new.`],
    unused: ["warn", `A label for ${kind} ${id} teaches nothing: ${WHY_UNUSED[kind]}.`],
    skipped: ["good", `Skipped ${id}`],
    undone: ["good", `Undid ${id}`],
    nothing: ["warn", `There was nothing to undo on ${id}.`],
  }[effect];
}
