/** One connection to the server's events for all tabs, since a browser opens only six to a host. */
import { address, type Schemas } from "./client";

type Message = "connected" | "lost" | Schemas["Changes"];

const RETRY_MS = 1000;

/** One visible tab holds the connection and passes on what it hears. A hidden tab catches up when it is shown. */
export function listen(receive: (message: Message) => void) {
  const name = `stoker ${document.baseURI}`;
  const tabs = new BroadcastChannel(name);
  tabs.onmessage = (event: MessageEvent<Message>) => document.hidden || receive(event.data);
  const tell = (message: Message) => {
    receive(message);
    tabs.postMessage(message);
  };

  let shown = new AbortController();
  const volunteer = () => {
    shown.abort();
    if (document.hidden) return;
    const { signal } = (shown = new AbortController());
    const hold = () => stream(tell, signal);
    // Locks exist only on HTTPS and localhost. Elsewhere each visible tab has a connection of its own.
    if (isSecureContext) navigator.locks.request(name, { signal }, hold).catch(() => undefined);
    else void stream(receive, signal);
  };
  document.addEventListener("visibilitychange", () => {
    volunteer();
    if (!document.hidden) receive("connected");
  });
  volunteer();
}

async function stream(tell: (message: Message) => void, signal: AbortSignal) {
  // EventSource gives up for good on an error status, such as a proxy's during a restart, so it is retried here.
  while (!signal.aborted) {
    const source = new EventSource(address(["events"]));
    let wasOpen = false;
    source.onopen = () => {
      wasOpen = true;
      tell("connected");
    };
    source.onmessage = (event: MessageEvent<string>) => tell(JSON.parse(event.data) as Message);
    await new Promise((resolve) => (source.onerror = signal.onabort = resolve));
    source.close();
    if (signal.aborted) return;
    // The server also ends a stream when a role or a password changes, which is no loss.
    if (!wasOpen) tell("lost");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
