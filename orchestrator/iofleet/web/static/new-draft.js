// Keeps the YAML and the form in step. The orchestrator reads the YAML and applies the form's edits.
import { request } from "./api.js";

const PAUSE_MS = 200;

/** `onStale` is called at each change, and `onSettled` with the draft once none is outstanding. */
export function createDraft(textarea, { onStale, onSettled }) {
  let edits = [];
  let changes = 0;
  let timer, running;

  async function exchange() {
    for (;;) {
      const [seen, sent, text] = [changes, [...edits], textarea.value];
      let draft;
      try {
        draft = await request("POST", "/new/draft", { json: { text, edits: sent } });
      } catch (problem) {
        return { text, problem };
      }
      if (textarea.value !== text) continue;
      edits = edits.filter((edit) => !sent.includes(edit));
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
      edits = [];
      textarea.value = text;
      changed(0);
    },
  };
}
