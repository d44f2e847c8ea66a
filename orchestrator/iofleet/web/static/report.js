// The report's own behaviour. It is embedded after the files that it imports.
import { openLinkedSteps, watchCharts } from "./charts.js";

watchCharts(document);
openLinkedSteps();
