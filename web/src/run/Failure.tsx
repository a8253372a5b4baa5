import { useEffect, useRef } from "react";

/** The end of a failed run's log. It opens at the exception that `reason` starts with, below the frames that led there. */
export function Failure({ tail, reason }: { tail: string; reason: string }) {
  const lines = tail.split("\n");
  const exception = /^\S+:/.exec(reason)?.[0];
  const raised = exception ? lines.findLastIndex((line) => line.includes(exception)) : -1;
  const place = raised < 0 ? lines.length - 1 : raised;
  const box = useRef<HTMLPreElement>(null);
  useEffect(() => {
    const line = box.current?.querySelector("b");
    if (!box.current || !line) return;
    const { clientHeight } = box.current;
    box.current.scrollTop = line.offsetTop + Math.min(line.offsetHeight + 60, clientHeight / 2) - clientHeight;
  }, [tail]);
  return (
    <pre ref={box} className="terminal failure" role="group" aria-label="The end of the log" tabIndex={0}>
      {lines.slice(0, place).map((line) => `${line}\n`)}
      <b>{lines[place]}</b>
      {lines.slice(place + 1).map((line) => `\n${line}`)}
    </pre>
  );
}
