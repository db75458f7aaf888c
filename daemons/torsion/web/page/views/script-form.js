// A job script, submitted as qsub would.

import { h } from "../core/dom.js";
import { Mistake, RESOURCE_FIELDS, resourcesIn } from "../parts/fields.js";
import { COMMON, HOLD, JobForm, folded } from "../parts/form.js";
import { facts, literal, prose } from "../parts/notices.js";

const MOST_BYTES = 1 << 20;
const EXAMPLE = "#!/bin/bash\n#PBS -l walltime=00:10:00\n\n./my_program";

const form = new JobForm("script", {
  script: { label: "Script", placeholder: EXAMPLE, sends: /^script$/ },
  fileName: { initial: "script" },
  ...COMMON,
  ...folded({
    ...RESOURCE_FIELDS,
    array: { label: "Array", placeholder: "1-100", hint: "One run for each `$PBS_ARRAYID`.", sends: /^array$/ },
    hold: HOLD,
  }),
});

export function scriptForm() {
  form.takeDraft();
  return form.page({
    title: "New script",
    label: "Submit the script",
    request,
    fields: [
      form.field("script", { tag: "textarea", class: "mono", rows: 9, wrap: "off", "data-first": "" }),
      h("label.upload", "Or take it from a file", h("input", { type: "file", onchange: readFile })),
      form.workdirField(),
      form.whereFields({ placeholder: form.values.fileName }),
      form.fold(
        "Resources and more",
        h("div.fields", form.field("walltime"), form.field("memory")),
        h("div.fields", form.field("resources", { class: "mono" }), form.field("array")),
        form.check("hold"),
      ),
    ],
    aside: h(
      "section.card.padded.preview",
      { "aria-label": "About scripts" },
      h("h2", "As with qsub"),
      h("p.muted", prose("The script's `#PBS` lines apply, and the fields that you fill in win over them.")),
      facts([
        ["Cores", literal("#PBS -l nodes=1:ppn=4")],
        ["Memory", literal("#PBS -l mem=8gb")],
        ["Time limit", literal("#PBS -l walltime=02:00:00")],
        ["One output file", literal("#PBS -j oe")],
        ["After job 31", literal("#PBS -W depend=afterok:31")],
      ]),
      h("p.muted", "The job's page shows the script's output, while it runs and afterwards."),
    ),
  });
}

function request() {
  if (!form.text("script")) throw new Mistake("script", "write a script, or choose a file");
  const resources = Object.entries(resourcesIn((name) => form.text(name)));
  const body = {
    script: form.values.script,
    file_name: form.values.fileName,
    ...Object.fromEntries(["workdir", "name", "queue", "account", "array"].map((name) => [name, form.text(name)])),
    start_in_workdir: true,
    resources: resources.map((pair) => pair.join("=")).join(","),
    options: form.values.hold ? ["-h"] : [],
  };
  return ["scripts", body];
}

async function readFile({ target }) {
  const [file] = target.files;
  if (!file) return;
  const refuse = (cause) => form.refuse(new Mistake("script", `'${file.name}' ${cause}`));
  if (file.size > MOST_BYTES) return refuse("is over 1 MB; keep a script's data in a file of its own");
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    form.set("fileName", file.name);
    form.set("script", text.replace(/\r\n?/g, "\n"));
  } catch {
    refuse("is not text in UTF-8; save it in that encoding");
  }
  target.value = ""; // so that the same file can be taken again once it is changed
}
