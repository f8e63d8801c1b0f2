# Aligns reads to the genome of phage lambda, and calls the variants.
#
#   sudo apt install bowtie2 bowtie2-examples samtools bcftools
#   gzip -dc /usr/share/doc/bowtie2/examples/reference/lambda_virus.fa.gz > ref.fa
#   mkdir -p reads && cp /usr/share/doc/bowtie2/examples/reads/reads_[12].fq.gz reads/
#   submit run job.yaml --local 3
#
# Only this machine needs the programs: each step sends those under its `software` along.
name: variants
vars: {quality: 20}
steps:
  # bowtie2-build is a script around this program, and would bring all of Python with it.
  - name: index
    run: mkdir -p idx && bowtie2-build-s -q ref.fa idx/ref
    software: [bowtie2-build-s]
    in: [ref.fa]
    out: [idx]

  - name: align
    each: reads/*.fq.gz
    run: bowtie2 --quiet --rg-id {/} --rg SM:lambda -x idx/ref -U {} | samtools sort -o bam/{/}.bam
    software: [bowtie2, samtools]
    in: [idx]
    out: ["bam/{/}.bam"]

  - name: call
    run: |
      bcftools mpileup -q {quality} -f ref.fa bam/*.bam | bcftools call --ploidy 1 -mv > results/calls.vcf
      echo "$(grep -vc '^#' results/calls.vcf) variants"
    software: [bcftools]
    in: [ref.fa, "bam/*.bam"]
    out: [results/calls.vcf]
