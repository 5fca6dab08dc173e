import type { ComponentChildren } from "preact";
import { useId, useRef } from "preact/hooks";

interface Props {
  question: string;
  consequence: string;
  /** Names the button that goes ahead. */
  yes: string;
  disabled?: boolean;
  onConfirm(): void;
  children: ComponentChildren;
}

/** A button that asks first. The browser's own dialog holds the focus, and gives it back. */
export function Confirm({ question, consequence, yes, disabled, onConfirm, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const goAhead = () => {
    dialog.current?.close();
    onConfirm();
  };
  return (
    <>
      <button type="button" disabled={disabled} onClick={() => dialog.current?.showModal()}>
        {children}
      </button>
      <dialog ref={dialog} aria-labelledby={heading}>
        <h2 id={heading}>{question}</h2>
        <p>{consequence}</p>
        <div class="actions">
          <button type="button" onClick={() => dialog.current?.close()}>
            Go back
          </button>
          <button type="button" class="danger" onClick={goAhead}>
            {yes}
          </button>
        </div>
      </dialog>
    </>
  );
}
