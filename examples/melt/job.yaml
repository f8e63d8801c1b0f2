# Simulates a crystal at three temperatures with LAMMPS, and survives the loss of its machines.
#
#   sudo apt install lammps     # on the peers that are to run it
#   submit run job.yaml --local 3
#
# melt.in writes state.restart as it goes, and reads it if it is there, as it would on one machine.
# The checkpoint line has that file copied away every 10 minutes, and put back wherever the task runs next.
name: melt
vars: {steps: 30000}
steps:
  - name: melt
    each: [0.5, 1.5, 3]
    run: lmp -in melt.in -log none -var heat {} -var steps {steps} -var atoms results/atoms-{}.txt
    in: [melt.in]
    out: ["results/atoms-{}.txt"]
    checkpoint: state.restart
