/** The part of JSON Schema that has a control or a prompt of its own. Anything else is typed as JSON. */
export interface FormSchema {
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  const?: unknown;
  enum?: unknown[];
  anyOf?: FormSchema[];
  oneOf?: FormSchema[];
  /** Beyond the standard formats, `"textarea"` and `"hidden"` choose those controls. */
  format?: string;
  items?: FormSchema;
  properties?: Record<string, FormSchema>;
  required?: string[];
  minimum?: number;
  maximum?: number;
  minLength?: number;
  maxLength?: number;
}

export interface Choice {
  label: string;
  value: unknown;
}

/** Every value that the schema allows, where they can be listed. */
export function choicesOf(schema: FormSchema): Choice[] | undefined {
  const choice = (value: unknown): Choice => ({
    label: typeof value === "string" ? value : JSON.stringify(value),
    value,
  });
  if ("const" in schema) return [{ ...choice(schema.const), ...(schema.title && { label: schema.title }) }];
  if (schema.enum) return schema.enum.map(choice);
  if (schema.type === "boolean") {
    return [
      { label: "Yes", value: true },
      { label: "No", value: false },
    ];
  }
  const members = (schema.anyOf ?? schema.oneOf)?.map(choicesOf);
  return members?.every((choices) => choices !== undefined) ? members.flat() : undefined;
}
