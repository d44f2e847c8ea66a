// Frees the clusters that a campaign holds, on an admin's word.
import { api } from "./api.js";

const QUESTION = "Release the cluster? Do so only if this campaign's jobs have ended, and you have undone its actions yourself. Other campaigns will then run there.";

export async function release(campaign) {
  if (confirm(QUESTION)) await api("POST", `campaigns/${encodeURIComponent(campaign)}/release`);
}
