// The Advice page.

import { setUpChipFields } from "./chips.js";
import { $ } from "./common.js";
import { setUpForm } from "./form.js";

setUpChipFields($("#ask"));
setUpForm($("#ask"));
