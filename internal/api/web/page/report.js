// Starts a report, whose job is in the file itself.
'use strict';

const reported = JSON.parse(document.getElementById('job').textContent);
const drawReport = () => show('main', jobView(reported, roomIn('main')));
addEventListener('resize', drawReport);
drawReport();
