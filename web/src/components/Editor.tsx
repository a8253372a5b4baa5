import { defaultKeymap, history, historyKeymap, indentLess, indentMore } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { yaml } from "@codemirror/lang-yaml";
import { indentUnit, syntaxHighlighting } from "@codemirror/language";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { useEffect, useEffectEvent, useLayoutEffect, useRef } from "react";

interface Props {
  /** A file's name, which tells the language. Another name starts another text. */
  name: string;
  value: string;
  onChange: (text: string) => void;
}

/** Until another key is pressed. */
function letTabLeave(view: EditorView) {
  view.setTabFocusMode(Infinity);
  return true;
}

export default function Editor({ name, value, onChange }: Props) {
  const holder = useRef<HTMLDivElement>(null);
  const editor = useRef<EditorView>(null);
  const changed = useEffectEvent(onChange);
  const text = useEffectEvent(() => value);
  useEffect(() => {
    const isYaml = /\.ya?ml$/.test(name);
    const view = new EditorView({
      parent: holder.current ?? undefined,
      doc: text(),
      extensions: [
        isYaml ? yaml() : name.endsWith(".py") ? python() : [],
        indentUnit.of(isYaml ? "  " : "    "),
        syntaxHighlighting(classHighlighter),
        lineNumbers(),
        history(),
        keymap.of([
          { key: "Tab", run: indentMore, shift: indentLess },
          { key: "Escape", run: letTabLeave },
          ...defaultKeymap,
          ...historyKeymap,
        ]),
        // Someone who tabs through the form must not indent its code on the way.
        EditorView.domEventObservers({
          focus: ({ relatedTarget }, view) => void (relatedTarget && letTabLeave(view)),
          click: (_, view) => view.setTabFocusMode(false),
        }),
        EditorView.contentAttributes.of({ "aria-label": name, tabindex: "0" }),
        EditorView.updateListener.of((update) => update.docChanged && changed(update.state.doc.toString())),
      ],
    });
    editor.current = view;
    return () => view.destroy();
  }, [name]);
  // Before the next key can be pressed, which a later effect would undo.
  useLayoutEffect(() => {
    const state = editor.current?.state;
    if (state && !state.toText(value).eq(state.doc))
      editor.current?.dispatch({ changes: { from: 0, to: state.doc.length, insert: value } });
  }, [value]);
  return <div ref={holder} className="editor" />;
}
