# Aligns reads to the genome of phage lambda, and calls the variants.
#
#   sudo apt install bowtie2 bowtie2-examples samtools bcftools
#   submit run job.yaml --local 3
#
# Each step goes only to peers that have the programs that its command names.
name: variants
vars:
  data: /usr/share/doc/bowtie2/examples
  quality: 20
steps:
  # With data of your own, drop this step and put ref.fa and reads/ beside this file.
  - name: data
    run: |
      gzip -dc {data}/reference/lambda_virus.fa.gz > ref.fa
      cp {data}/reads/reads_[12].fq.gz reads/
    out: [ref.fa, "reads/*.fq.gz"]

  - name: index
    run: mkdir -p idx && bowtie2-build -q ref.fa idx/ref
    in: [ref.fa]
    out: [idx]

  - name: align
    each: reads/*.fq.gz
    run: bowtie2 --quiet --rg-id {/} --rg SM:lambda -x idx/ref -U {} | samtools sort -o bam/{/}.bam
    in: [idx]
    out: ["bam/{/}.bam"]

  - name: call
    run: |
      bcftools mpileup -q {quality} -f ref.fa bam/*.bam | bcftools call --ploidy 1 -mv > results/calls.vcf
      echo "$(grep -vc '^#' results/calls.vcf) variants"
    in: [ref.fa, "bam/*.bam"]
    out: [results/calls.vcf]
