// The one home of all that is typed, valid or not. Controls only show it, and only an edit changes it.
// Python works out what an edit leads to (page/edits.py). Until it has, the edit waits here and is sent again.

/** The texts of the page as it was built, by field. */
export const DEFAULTS = JSON.parse(document.getElementById("inputs").getAttribute("data-texts"));
/** Every field's text now. Read it; never write to it. */
export let texts = DEFAULTS;
let beforeEdits = DEFAULTS;
let edits = [];
export let isAnswered = false;
let typingIn = null;

/** Keystrokes in one `field` are one edit, so that "1" on the way to "12" leaves nothing behind. */
export function addEdit(edit, field = null) {
  if (field !== null && field === typingIn) edits.pop();
  else if (isAnswered) [beforeEdits, edits] = [texts, []];
  edits.push(edit);
  [typingIn, isAnswered] = [field, false];
  texts = { ...texts, ...edit.changes };
}

export function endTyping() {
  typingIn = null;
}

/** For text that bears on no answer yet, such as an id that has not been fetched. */
export function keep(field, text) {
  beforeEdits = { ...beforeEdits, [field]: text };
  texts = { ...texts, [field]: text };
}

export const question = () => ({ texts: beforeEdits, edits });

/** Take Python's reply to the latest question. */
export function settle(reply) {
  texts = { ...beforeEdits, ...reply.texts };
  beforeEdits = { ...beforeEdits, ...reply.before_last };
  edits = edits.slice(-1);
  isAnswered = true;
}

/** What a history entry holds, so that Back and a reload bring back even what no link can. */
export const snapshot = () => (isAnswered ? { texts, edits: [] } : question());

export function restore(saved) {
  [beforeEdits, edits, isAnswered, typingIn] = [saved.texts, saved.edits, false, null];
  texts = Object.assign({}, saved.texts, ...saved.edits.map((edit) => edit.changes));
}
