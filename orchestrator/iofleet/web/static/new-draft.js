// Keeps the YAML and the form in step. The orchestrator reads the YAML and applies the form's edits.
import { request } from "./api.js";

const PAUSE_MS = 200;
const WITHOUT_CONSENT = ["allow_writes", "allow_faults"].map((key) => ({ path: [key], value: null }));

/** `onStale` is called at each change, and `onSettled` with the draft once none is outstanding. */
export function createDraft(textarea, { onStale, onSettled }) {
  let edits = [];
  let changes = 0;
  let timer, running;
  // It stays set while the text can't be read, since a consent in it can't be taken out until then.
  let withdrawing = false;

  async function exchange() {
    for (;;) {
      const [seen, sent, text, withdraws] = [changes, [...edits], textarea.value, withdrawing];
      let draft;
      try {
        draft = await request("POST", "/new/draft", { json: { text, edits: withdraws ? [...sent, ...WITHOUT_CONSENT] : sent } });
      } catch (problem) {
        return { text, problem };
      }
      if (textarea.value !== text) continue;
      edits = edits.filter((edit) => !sent.includes(edit));
      if (withdraws && seen === changes && draft.values) withdrawing = WITHOUT_CONSENT.some(({ path }) => path[0] in draft.values);
      if (draft.text !== text) textarea.value = draft.text;
      if (seen === changes) return draft;
    }
  }

  function settle() {
    clearTimeout(timer);
    running ??= exchange().then((draft) => {
      running = null;
      onSettled(draft);
      return draft;
    });
    return running;
  }

  function changed(pauseMs) {
    changes += 1;
    onStale();
    clearTimeout(timer);
    timer = setTimeout(settle, pauseMs);
  }

  textarea.addEventListener("input", () => changed(PAUSE_MS));
  return {
    settle,
    edit(path, value, { typing = false } = {}) {
      if (typing && String(edits.at(-1)?.path) === String(path)) edits.pop();
      edits.push({ path, value });
      changed(typing ? PAUSE_MS : 0);
    },
    replace(text) {
      [edits, withdrawing] = [[], false];
      textarea.value = text;
      changed(0);
    },
    /** With the edits that the text has yet to take. */
    snapshot: () => ({ text: textarea.value, edits: [...edits] }),
    /** A consent is given to what is on screen, so it never comes back. */
    restore(snapshot) {
      [edits, withdrawing] = [snapshot.edits, true];
      textarea.value = snapshot.text;
      changed(0);
    },
  };
}
