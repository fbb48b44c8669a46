// Redraws the part of the page that changes, unless the visitor is using it.
let shown;
setInterval(async () => {
  const part = document.getElementById("live");
  if (!part || document.hidden || part.contains(document.activeElement)) return;
  const reply = await fetch(location.href).catch(() => null);
  if (reply?.status === 401) location.reload();
  if (!reply?.ok) return;
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("live");
  if (shown === fresh.innerHTML) return;
  shown = fresh.innerHTML;
  part.replaceWith(fresh);
}, 2000);
