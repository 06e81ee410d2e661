// Streamlit would render the whole page again for each few messages of a run. So React's next
// render, which it schedules by posting null to a port, is held back until a short run has ended.
if (!window.npuRendersOnce) {
  window.npuRendersOnce = true;
  const HOLD_MS = 150, {send} = WebSocket.prototype, {postMessage} = MessagePort.prototype;
  const ports = [];
  let holding = null;

  const release = () => {
    clearTimeout(holding);
    holding = null;
    for (const port of ports.splice(0)) postMessage.call(port, null);
  };
  // A ForwardMsg of just an empty `session_status_changed` (field 9) says that the run is over.
  const heard = ({data}) => data.byteLength === 2 && `${new Uint8Array(data)}` === "74,0" && release();

  WebSocket.prototype.send = function (request) {
    send.call(this, request);
    this.addEventListener("message", heard);
    holding ??= setTimeout(release, HOLD_MS);
  };
  MessagePort.prototype.postMessage = function (...message) {
    if (holding && message[0] === null) ports.push(this);
    else postMessage.apply(this, message);
  };
}
