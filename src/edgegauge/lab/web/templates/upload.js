// Sends the form without leaving the page, so that a refusal or a cut keeps it as it was filled.
const form = document.getElementById("upload"), problem = document.getElementById("problem");
const progress = document.getElementById("progress"), submitButton = form?.querySelector("button");

function showBusy(text, fraction) {
  progress.hidden = !text;
  submitButton.disabled = Boolean(text);
  progress.lastElementChild.textContent = text;
  if (fraction === undefined) progress.firstElementChild.removeAttribute("value");
  else progress.firstElementChild.value = fraction;
}

function fail(text) {
  showBusy("");
  [problem.textContent, problem.hidden] = [text, false];
  problem.scrollIntoView({ block: "center" });
}

function answered(request) {
  if (request.status === 200) return location.assign(request.responseURL);
  if (request.status === 401) return fail("You are signed out. Sign in in another tab, and submit again.");
  const page = new DOMParser().parseFromString(request.responseText, "text/html");
  fail(page.querySelector("main [role=alert]")?.textContent || `The lab answered ${request.status}. Submit again.`);
}

form?.addEventListener("submit", (event) => {
  event.preventDefault();
  const data = new FormData(form), request = new XMLHttpRequest();
  const bytes = [...data.values()].reduce((sum, each) => sum + (each.size ?? 0), 0);
  if (bytes > Number(form.dataset.mostBytes)) return fail(`The files are over the lab's limit of ${form.dataset.most}. Send less.`);
  let isSent = false;
  problem.hidden = true;
  showBusy("Uploading…", 0);
  request.upload.onprogress = ({ loaded, total }) => showBusy(`Uploading, ${Math.floor((100 * loaded) / total)}%`, loaded / total);
  request.upload.onload = () => ((isSent = true), showBusy("Checking the files…"));
  request.onload = () => answered(request);
  // The form's key makes one job of any number of tries.
  request.onerror = () => fail(isSent
    ? "The connection was cut before the lab answered. Submit again: the same form never makes two jobs."
    : "The upload was cut, so no job was made, and it cost nothing. Submit again.");
  request.open("POST", form.action);
  request.send(data);
});
// After the Back button, a browser may show the page as it was left.
addEventListener("pageshow", () => form && showBusy(""));
