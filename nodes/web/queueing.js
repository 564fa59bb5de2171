// Queues as the Run button does, so that other extensions take part, and knows who queued what.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const FRONT_OF_QUEUE = -1;
const tabByPrompt = new Map();
// The latest request: its tab, and once it is answered its error or that it was taken.
let latest = null;

export const workflowPath = () => app.extensionManager.workflow.activeWorkflow?.path;

// Returns the tab from which this page queued that prompt, if it did.
// A quick run's first event can come before the answer that names it.
export const tabOf = (promptId) =>
  tabByPrompt.get(promptId) ?? (latest && !latest.isAnswered ? latest.tab : undefined);

export function watchQueueing() {
  const { queuePrompt } = api;
  api.queuePrompt = async function (...args) {
    const request = latest = { tab: workflowPath() };
    try {
      const answer = await queuePrompt.apply(this, args);
      tabByPrompt.set(answer.prompt_id, request.tab);
      return answer;
    } catch (error) {
      throw request.error = error;
    } finally {
      request.isAnswered = true;
    }
  };
}

// Throws unless the server has taken the prompt. The page's own call only shows a dialog.
export async function queueAsRunDoes() {
  const before = latest;
  await app.queuePrompt(FRONT_OF_QUEUE, 1);
  if (latest === before) throw new Error("The page queued nothing. Try again.");
  if (latest.error) throw latest.error;
}
