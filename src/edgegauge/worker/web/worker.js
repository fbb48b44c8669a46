// A Worker's entry. It holds one candidate, and answers the page.

const session = import("./session.js");
/** @type {(file: Blob) => void} */
let takeFile = () => {};

/**
 * One at a time, from the page.
 * @param {string} address
 * @returns {Promise<Blob>}
 */
function fetchFromPage(address) {
  postMessage({ wants: address });
  return new Promise((resolve) => {
    takeFile = resolve;
  });
}

self.onmessage = async ({ data: { order, body, file } }) => {
  if (file) takeFile(file);
  else postMessage(await (await session).answer(order, body, fetchFromPage));
};
