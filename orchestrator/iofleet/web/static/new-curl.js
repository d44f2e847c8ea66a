// "Copy as curl".

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export async function offerCurl(dialog, spec) {
  const command = [
    `curl --fail-with-body ${quoted(`${location.origin}/api/v1/campaigns`)}`,
    '-H "Authorization: Bearer $IOFLEET_TOKEN"',
    "-H 'Content-Type: application/yaml'",
    `--data-raw ${quoted(spec)}`,
  ].join(" \\\n  ");
  const [shown, status] = [dialog.querySelector("pre"), dialog.querySelector("[role=status]")];
  shown.textContent = command;
  dialog.showModal();
  try {
    await navigator.clipboard.writeText(command);
    status.textContent = "Copied. It takes your token from IOFLEET_TOKEN.";
  } catch {
    // Over plain HTTP a browser keeps its clipboard from the page.
    getSelection().selectAllChildren(shown);
    status.textContent = "Press Ctrl+C or ⌘C to copy it.";
  }
}
